# Three nodes on one machine. docs/deploy.md says how to make ./creds first.
name: kvd

x-node: &node
  build: {context: .., dockerfile: deploy/Dockerfile}
  # Not on-failure, which would leave the nodes down after a reboot.
  restart: unless-stopped
  # A node drains for up to 28 s.
  stop_grace_period: 35s
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-credentials: &credentials
  type: bind
  source: ./creds/node
  target: /etc/kvd/node
  read_only: true
  bind: {create_host_path: false}

services:
  kvd1:
    <<: *node
    environment:
      KVD_NAME: kvd1
      KVD_ADVERTISE: kvd1:8099
      KVD_CREDENTIALS: /etc/kvd/node
      KVD_JOIN: kvd1:8099,kvd2:8099,kvd3:8099
    ports: ["127.0.0.1:8098:8098", "127.0.0.1:8087:8087"]
    volumes: ["data1:/var/lib/kvd", *credentials]
  kvd2:
    <<: *node
    environment:
      KVD_NAME: kvd2
      KVD_ADVERTISE: kvd2:8099
      KVD_CREDENTIALS: /etc/kvd/node
      KVD_JOIN: kvd1:8099,kvd2:8099,kvd3:8099
    ports: ["127.0.0.1:8099:8098", "127.0.0.1:8088:8087"]
    volumes: ["data2:/var/lib/kvd", *credentials]
  kvd3:
    <<: *node
    environment:
      KVD_NAME: kvd3
      KVD_ADVERTISE: kvd3:8099
      KVD_CREDENTIALS: /etc/kvd/node
      KVD_JOIN: kvd1:8099,kvd2:8099,kvd3:8099
    ports: ["127.0.0.1:8100:8098", "127.0.0.1:8089:8087"]
    volumes: ["data3:/var/lib/kvd", *credentials]

volumes:
  data1:
  data2:
  data3:
