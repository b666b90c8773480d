apiVersion: v2
name: postern
description: A delivery proxy for a chat backend that cannot be changed
version: 0.1.0
home: https://github.com/postern/postern
