# A whole grid behind one port. `make .env` makes its secrets, then: docker compose up --build --detach --wait
# The five services and the worker each take --scale, and `--profile replicated` adds a second warehouse.
# See docs/deployment.md.
name: idlegrid

x-common: &common
  restart: unless-stopped
  # A service drains for up to 10 s, and for twice that at the very worst.
  stop_grace_period: 25s
  networks: [services]
  logging:
    driver: local

x-idlegrid: &idlegrid
  <<: *common
  build:
    context: .
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-authority: &authority authority:/var/lib/idlegrid/servers/authority:ro

x-service: &service
  <<: *idlegrid
  depends_on:
    rabbitmq: {condition: service_healthy}
    database-users: {condition: service_completed_successfully}
  volumes: [*authority]
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz', timeout=3)"]
    interval: 10s
    timeout: 5s
    start_period: 60s

x-listening: &listening
  IDLEGRID_LISTEN: 0.0.0.0:8080
  # Only the proxy and the other services can reach that port.
  IDLEGRID_PLAIN_HTTP: "1"
  IDLEGRID_LOG_LEVEL: ${IDLEGRID_LOG_LEVEL:-info}

x-signing: &signing
  IDLEGRID_SIGNING_KEY: ${IDLEGRID_SIGNING_KEY:?run make .env}

x-master: &master
  IDLEGRID_MASTER_KEY: ${IDLEGRID_MASTER_KEY:?run make .env}

x-join: &join
  IDLEGRID_JOIN_TOKEN: ${IDLEGRID_JOIN_TOKEN:?run make .env}

x-many-sockets: &many-sockets
  nofile: {soft: 65536, hard: 65536}

services:
  proxy:
    <<: *common
    image: caddy:2.11
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    user: "65534:65534"
    environment:
      XDG_CONFIG_HOME: /tmp
      XDG_DATA_HOME: /tmp
    ports:
      - ${PROXY_ADDRESS:-127.0.0.1}:${PROXY_PORT:-8080}:8080
    networks: [services, outside]
    volumes:
      - ./infra/Caddyfile:/etc/caddy/Caddyfile:ro
    ulimits: *many-sockets
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8080/readyz"]
      interval: 10s
      timeout: 8s
      start_period: 120s

  api:
    <<: *service
    command: [idlegrid, serve, api]
    environment:
      <<: [*listening, *signing, *master]
      IDLEGRID_AMQP_URL: amqps://idlegrid-api:${RABBITMQ_PASSWORD_API:?run make .env}@rabbitmq:5671/?cafile=/var/lib/idlegrid/servers/authority/ca.pem
      IDLEGRID_SIGNING_AUTHORITIES: ${IDLEGRID_SIGNING_AUTHORITIES:-}
      IDLEGRID_BOOTSTRAP_TOKEN: ${IDLEGRID_BOOTSTRAP_TOKEN:?run make .env}
      IDLEGRID_MANAGEMENT_URL: https://rabbitmq:15671
      IDLEGRID_REQUEST_RATE: ${IDLEGRID_REQUEST_RATE:-}

  coordinator:
    <<: *service
    command: [idlegrid, serve, coordinator]
    environment:
      <<: [*listening, *signing, *master]
      IDLEGRID_AMQP_URL: amqps://idlegrid-coordinator:${RABBITMQ_PASSWORD_COORDINATOR:?run make .env}@rabbitmq:5671/?cafile=/var/lib/idlegrid/servers/authority/ca.pem
      IDLEGRID_SIGNING_AUTHORITIES: ${IDLEGRID_SIGNING_AUTHORITIES:-}
      IDLEGRID_MONGO_URL: mongodb://idlegrid-coordinator:${MONGODB_PASSWORD_COORDINATOR:?run make .env}@mongodb:27017/?authSource=admin&tls=true&tlsCAFile=/var/lib/idlegrid/servers/authority/ca.pem

  scheduler:
    <<: *service
    command: [idlegrid, serve, scheduler]
    environment:
      <<: *listening
      IDLEGRID_AMQP_URL: amqps://idlegrid-scheduler:${RABBITMQ_PASSWORD_SCHEDULER:?run make .env}@rabbitmq:5671/?cafile=/var/lib/idlegrid/servers/authority/ca.pem

  worker-gateway:
    <<: *service
    command: [idlegrid, serve, worker-gateway]
    environment:
      <<: [*listening, *signing, *master, *join]
      IDLEGRID_PROXIES: "1"
      IDLEGRID_AMQP_URL: amqps://idlegrid-worker-gateway:${RABBITMQ_PASSWORD_WORKER_GATEWAY:?run make .env}@rabbitmq:5671/?cafile=/var/lib/idlegrid/servers/authority/ca.pem
    ulimits: *many-sockets

  # Its replicas are one warehouse: they share its volume and its catalogue, and make no further copies.
  warehouse: &warehouse
    <<: *service
    command: [idlegrid, serve, warehouse]
    environment: &warehouse-environment
      <<: [*listening, *signing]
      IDLEGRID_AMQP_URL: amqps://idlegrid-warehouse:${RABBITMQ_PASSWORD_WAREHOUSE:?run make .env}@rabbitmq:5671/?cafile=/var/lib/idlegrid/servers/authority/ca.pem
      IDLEGRID_MONGO_URL: mongodb://idlegrid-warehouse:${MONGODB_PASSWORD_WAREHOUSE:?run make .env}@mongodb:27017/?authSource=admin&tls=true&tlsCAFile=/var/lib/idlegrid/servers/authority/ca.pem
      IDLEGRID_WAREHOUSE_DIR: /var/lib/idlegrid/warehouse
      IDLEGRID_INTERNAL_URL: http://warehouse:8080
      IDLEGRID_COLLECT_AFTER: ${IDLEGRID_COLLECT_AFTER:-}
      IDLEGRID_COLLECT_UPLOADS_AFTER: ${IDLEGRID_COLLECT_UPLOADS_AFTER:-}
      IDLEGRID_SCRUB_EVERY: ${IDLEGRID_SCRUB_EVERY:-}
      IDLEGRID_SCRUB_RATE: ${IDLEGRID_SCRUB_RATE:-}
      IDLEGRID_WAREHOUSE_GONE_AFTER: ${IDLEGRID_WAREHOUSE_GONE_AFTER:-}
    volumes:
      - *authority
      - warehouse:/var/lib/idlegrid/warehouse

  # With it, every file has two copies. The proxy routes /warehouse/warehouse-2/ here.
  warehouse-2:
    <<: *warehouse
    profiles: [replicated]
    environment:
      <<: *warehouse-environment
      IDLEGRID_WAREHOUSE_NAME: warehouse-2
      IDLEGRID_INTERNAL_URL: http://warehouse-2:8080
    volumes:
      - *authority
      - warehouse-2:/var/lib/idlegrid/warehouse

  worker:
    <<: *idlegrid
    command:
      - idlegrid
      - worker
      - start
      - --url=http://proxy:8080
      - --dir=/var/lib/idlegrid/worker
      - --cpus=${WORKER_CPUS:-1}
      - --policy=dedicated
      # Docker denies a container the namespaces that the sandbox is made of.
      - --sandbox=none
    environment:
      <<: *join
      IDLEGRID_PLAIN_HTTP: "1"
    # Its jobs have 30 s to write their checkpoints, and it has 50 s more to upload them.
    stop_grace_period: 90s
    # Jobs reach the proxy and the internet, but neither the broker nor the database.
    networks: [outside]
    volumes:
      # With no name, each replica gets its own.
      - /var/lib/idlegrid/worker
    depends_on:
      proxy: {condition: service_healthy}
    deploy:
      replicas: 2

  # Runs once at each start, before the servers. It keeps the certificates that it made before.
  server-files:
    <<: *idlegrid
    restart: "no"
    command:
      - sh
      - -ec
      - |
        idlegrid servers certificates /var/lib/idlegrid/servers --rabbitmq rabbitmq --mongodb mongodb --readable
        idlegrid servers rabbitmq > /var/lib/idlegrid/servers/rabbitmq/definitions.json
    environment:
      RABBITMQ_PASSWORD: ${RABBITMQ_PASSWORD:?run make .env}
      RABBITMQ_PASSWORD_API: ${RABBITMQ_PASSWORD_API:?run make .env}
      RABBITMQ_PASSWORD_COORDINATOR: ${RABBITMQ_PASSWORD_COORDINATOR:?run make .env}
      RABBITMQ_PASSWORD_SCHEDULER: ${RABBITMQ_PASSWORD_SCHEDULER:?run make .env}
      RABBITMQ_PASSWORD_WORKER_GATEWAY: ${RABBITMQ_PASSWORD_WORKER_GATEWAY:?run make .env}
      RABBITMQ_PASSWORD_WAREHOUSE: ${RABBITMQ_PASSWORD_WAREHOUSE:?run make .env}
    volumes:
      - authority:/var/lib/idlegrid/servers/authority
      - rabbitmq-files:/var/lib/idlegrid/servers/rabbitmq
      - mongodb-files:/var/lib/idlegrid/servers/mongodb

  # Runs once at each start, before the services. Name every warehouse here.
  database-users:
    <<: *idlegrid
    restart: "no"
    command: [idlegrid, servers, mongodb, --apply, --warehouse=main, --warehouse=warehouse-2]
    environment:
      MONGODB_ADMIN_URL: mongodb://idlegrid:${MONGODB_PASSWORD:?run make .env}@mongodb:27017/?authSource=admin&tls=true&tlsCAFile=/var/lib/idlegrid/servers/authority/ca.pem
      MONGODB_PASSWORD_COORDINATOR: ${MONGODB_PASSWORD_COORDINATOR:?run make .env}
      MONGODB_PASSWORD_WAREHOUSE: ${MONGODB_PASSWORD_WAREHOUSE:?run make .env}
    volumes: [*authority]
    depends_on:
      mongodb: {condition: service_healthy}

  rabbitmq:
    <<: *common
    image: rabbitmq:4.2-management
    # The node keeps its data under its host name.
    hostname: rabbitmq
    user: rabbitmq
    depends_on: &after-server-files
      server-files: {condition: service_completed_successfully}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - rabbitmq-files:/var/lib/idlegrid/servers/rabbitmq:ro
      - ./infra/rabbitmq.conf:/etc/rabbitmq/conf.d/20-idlegrid.conf:ro
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_port_listener, "5671"]
      interval: 15s
      timeout: 15s
      start_period: 120s

  mongodb:
    <<: *common
    image: mongo:8.0
    command:
      - mongod
      - --quiet
      - --noscripting
      - --tlsMode=requireTLS
      - --tlsCertificateKeyFile=/var/lib/idlegrid/servers/mongodb/mongodb.pem
      - --tlsCAFile=/var/lib/idlegrid/servers/authority/ca.pem
      - --tlsAllowConnectionsWithoutCertificates
    depends_on: *after-server-files
    environment:
      MONGO_INITDB_ROOT_USERNAME: idlegrid
      MONGO_INITDB_ROOT_PASSWORD: ${MONGODB_PASSWORD:?run make .env}
      # The image sets rseq=0, with which MongoDB 8 refuses to start on recent kernels.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    volumes:
      - mongodb:/data/db
      - mongodb-files:/var/lib/idlegrid/servers/mongodb:ro
      - *authority
    healthcheck:
      # By name, because the server that sets up the first user listens only on loopback.
      test:
        - CMD
        - mongosh
        - --quiet
        - --host=mongodb
        - --tls
        - --tlsCAFile=/var/lib/idlegrid/servers/authority/ca.pem
        - --eval=db.adminCommand('ping')
      interval: 15s
      timeout: 15s
      start_period: 120s

networks:
  services:
    internal: true
  outside:

volumes:
  authority:
  mongodb:
  mongodb-files:
  rabbitmq:
  rabbitmq-files:
  warehouse:
  warehouse-2:
