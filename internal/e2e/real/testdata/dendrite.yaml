# A homeserver that talks to nobody. The test puts its own folder where the capitals are.
version: 2
global:
  server_name: localhost
  private_key: DIR/key.pem
  disable_federation: true
  trusted_third_party_id_servers: []
  report_stats: {enabled: false}
  cache: {max_size_estimated: 64mb}
  jetstream: {storage_path: DIR/jetstream}
client_api:
  registration_disabled: false
  guests_disabled: true
  rate_limiting: {enabled: false}
federation_api:
  key_perspectives: []
  database: {connection_string: "file:DIR/federation.db"}
key_server: {database: {connection_string: "file:DIR/keys.db"}}
media_api: {base_path: DIR/media, database: {connection_string: "file:DIR/media.db"}}
mscs: {database: {connection_string: "file:DIR/mscs.db"}}
relay_api: {database: {connection_string: "file:DIR/relay.db"}}
room_server: {database: {connection_string: "file:DIR/rooms.db"}}
sync_api: {database: {connection_string: "file:DIR/sync.db"}}
user_api: {bcrypt_cost: 4, account_database: {connection_string: "file:DIR/users.db"}}
logging: [{type: std, level: warn}]
