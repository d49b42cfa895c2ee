// The images that an object runs, or has an operator run.
import { isCustom } from '../../cluster/absence.ts';
import type { Json } from '../../core/json.ts';
import { own, stringAt } from '../../core/json.ts';
import type { KubeObject } from '../../manifest/object.ts';
import { groupOf } from '../../manifest/object.ts';
import { containersOf } from '../../manifest/pod-spec.ts';

const IMAGE_FIELD = /^(image|imageName|[a-z]+Image)$/;

/** Operators that pick the image by a version, with the fields of `spec` that hold it, from their CRDs. */
const VERSION_FIELDS: [group: RegExp, ...path: string[]][] = [
  [/^monitoring\.coreos\.com$|\.k8s\.elastic\.co$|^mongodbcommunity\.mongodb\.com$/, 'version'],
  [/^kafka\.strimzi\.io$/, 'version'],
  [/^kafka\.strimzi\.io$/, 'kafka', 'version'],
  [/^acid\.zalan\.do$/, 'postgresql', 'version'],
];

/** The object's images, keyed by container name or, in a custom resource, by field path. */
export function imagesOf(object: KubeObject | undefined): Map<string, string> {
  if (!object || !isCustom(object))
    return new Map(
      containersOf(object).map((container) => [String(own(container, 'name')), String(own(container, 'image'))]),
    );
  const images = imagesIn(object.spec, '');
  const isNamed = images.some(([place]) => place === '.image');
  const versions = VERSION_FIELDS.flatMap(([group, ...path]): [string, string][] => {
    const version = !isNamed && group.test(groupOf(object)) && stringAt(object.spec, ...path);
    return version ? [[path.join('.'), `version ${version}`]] : [];
  });
  return new Map([...images, ...versions]);
}

function imagesIn(value: Json | undefined, place: string): [string, string][] {
  if (typeof value !== 'object' || value === null) return [];
  return Object.entries(value).flatMap(([key, member]): [string, string][] => {
    const here = `${place}.${Array.isArray(value) ? (stringAt(member, 'name') ?? key) : key}`;
    const image = IMAGE_FIELD.test(key) && referenceIn(member);
    return image ? [[here, image]] : imagesIn(member, here);
  });
}

/** An image is one string, or a repository with a tag. */
function referenceIn(value: Json | undefined): string {
  if (typeof value === 'string') return value;
  return [stringAt(value, 'repository'), own(value, 'tag')].filter(Boolean).join(':');
}
