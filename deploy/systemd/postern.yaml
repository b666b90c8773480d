# /etc/postern/postern.yaml. Secrets go in /etc/postern/env, as NAME=value, and come in here as ${NAME}.
preset: synapse
upstream:
  url: http://127.0.0.1:8008
data_dir: /var/lib/postern # the only folder that the unit may write to
