export const STYLE = `
:root { color-scheme: light dark; --page: #f6f7f9; --card: #fff; --ink: #1c2128; --faint: #57606a; --line: #d5dae0;
  --good: #116329; --good-back: #dcf6e3; --warn: #744a00; --warn-back: #fff3cd; --bad: #a40e26; --bad-back: #ffe8e6;
  --calm: #3d4f66; --calm-back: #e6ecf3; }
@media (prefers-color-scheme: dark) {
  :root { --page: #0e1116; --card: #171c23; --ink: #e3e8ee; --faint: #9ba6b2; --line: #323a45;
    --good: #74dd8e; --good-back: #13301e; --warn: #ecc55f; --warn-back: #372b0d; --bad: #ff9c94; --bad-back: #40191c;
    --calm: #b0c3da; --calm-back: #232e3c; }
}
* { box-sizing: border-box; }
[hidden] { display: none !important; }
body { margin: 0 auto; padding: 24px; max-width: 1160px; background: var(--page); color: var(--ink);
  font: 15px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1, h2, h3, p, pre, dl, dd { margin: 0; }
h1 { font-size: 26px; line-height: 1.2; text-transform: capitalize; }
h2 { margin: 26px 0 8px; font-size: 17px; }
h3 { margin: 12px 0 6px; font-size: 15px; }
small, .faint { color: var(--faint); font-size: 13px; font-weight: 400; }
h2 small, h3 small { margin-left: 6px; }
code, pre, .sides td { font: 13px/1.5 ui-monospace, Menlo, Consolas, monospace; white-space: pre-wrap; }
.good { --mood: var(--good); --mood-back: var(--good-back); }
.warn { --mood: var(--warn); --mood-back: var(--warn-back); }
.bad { --mood: var(--bad); --mood-back: var(--bad-back); }
.calm { --mood: var(--calm); --mood-back: var(--calm-back); }
header { padding: 16px 20px; border-left: 6px solid var(--mood); border-radius: 8px; background: var(--mood-back); }
header h1 { color: var(--mood); }
header p { margin-top: 4px; white-space: pre-wrap; }
.badge { padding: 1px 9px; border-radius: 11px; background: var(--mood-back); color: var(--mood); font-size: 12px;
  font-weight: 600; white-space: nowrap; }
.note { margin: 6px 0; padding: 5px 12px; border-left: 3px solid var(--mood); background: var(--mood-back); }
.card, .list { border: 1px solid var(--line); border-radius: 8px; background: var(--card); }
.card { margin: 6px 0; overflow: hidden; }
.card > .title { padding: 7px 12px; }
.title code { margin: 0 8px; font-weight: 600; }
summary { cursor: pointer; }
summary.title { list-style: none; }
summary.title::-webkit-details-marker { display: none; }
summary.title::after { content: "show"; float: right; color: var(--faint); font-size: 13px; }
[open] > summary.title::after { content: "hide"; }
.card > pre, .events { padding: 8px 12px; border-top: 1px solid var(--line); }
table { width: 100%; border-spacing: 0; }
th { color: var(--faint); font-size: 13px; font-weight: 600; text-align: left; }
th, td { padding: 5px 12px; vertical-align: top; }
.list { margin-top: 8px; }
.list td { border-top: 1px solid var(--line); }
.list th, .list td:not(:last-child) { overflow-wrap: normal; }
.checks td:not(:last-child) { width: 1%; white-space: nowrap; }
.sides { table-layout: fixed; }
.sides th { border-top: 1px solid var(--line); }
.sides th[colspan] { background: var(--page); color: var(--ink); }
.sides th small { margin-left: 10px; }
.sides td { padding-block: 2px; }
.sides td + td, .sides th + th { border-left: 1px solid var(--line); }
.sides .removed { background: var(--bad-back); }
.sides .added { background: var(--good-back); }
.sides .removed::before { content: "- "; color: var(--bad); }
.sides .added::before { content: "+ "; color: var(--good); }
.sides .quiet, .sides .absent { color: var(--faint); }
.sides .absent { font-style: italic; }
.attention td:first-child { width: 1%; }
.attention td:nth-child(2) { width: 46%; font: 13px/1.5 ui-monospace, Menlo, Consolas, monospace; }
.index { margin-top: 18px; }
.index dl { padding: 0 12px 10px; }
.index dt { margin-top: 4px; color: var(--faint); font-size: 13px; }
.index dd { columns: 300px; font-size: 13px; }
.index a { display: block; color: var(--calm); }
[id] { scroll-margin-top: 56px; }
.legs { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(340px, 100%), 1fr)); gap: 0 16px; }
.facts { display: grid; grid-template-columns: max-content 1fr; gap: 4px 20px; padding: 10px 12px; }
.facts dt { color: var(--faint); }
nav { position: sticky; top: 0; display: flex; flex-wrap: wrap; align-items: center; gap: 8px 18px; margin: 16px 0 -16px;
  padding: 10px 0; background: var(--page); }
select { max-width: 60vw; margin-left: 6px; padding: 4px 6px; border: 1px solid var(--line); border-radius: 6px;
  background: var(--card); color: inherit; font: inherit; }
footer { margin-top: 28px; }
@media print { nav { display: none; } }
`;
