apiVersion: v2
name: tabmux
description: A fleet of tabmux hosts behind HAProxy
version: 0.1.0
appVersion: 0.1.0
