apiVersion: v2
name: web
description: A small web shop, for the demo
version: 1.4.2
appVersion: "1.4.2"
