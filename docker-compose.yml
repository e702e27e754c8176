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

x-service: &service
  <<: *idlegrid
  depends_on:
    rabbitmq: {condition: service_healthy}
    mongodb: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/readyz', timeout=3)"]
    interval: 10s
    timeout: 5s
    start_period: 60s

x-bus: &bus
  IDLEGRID_AMQP_URL: amqp://idlegrid:${RABBITMQ_PASSWORD:?run make .env}@rabbitmq:5672/
  IDLEGRID_LISTEN: 0.0.0.0:8080
  IDLEGRID_LOG_LEVEL: ${IDLEGRID_LOG_LEVEL:-info}

x-signing: &signing
  IDLEGRID_SIGNING_KEY: ${IDLEGRID_SIGNING_KEY:?run make .env}

x-master: &master
  IDLEGRID_MASTER_KEY: ${IDLEGRID_MASTER_KEY:?run make .env}

x-database: &database
  IDLEGRID_MONGO_URL: mongodb://idlegrid:${MONGODB_PASSWORD:?run make .env}@mongodb:27017/?authSource=admin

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
      <<: [*bus, *signing, *master]
      IDLEGRID_BOOTSTRAP_TOKEN: ${IDLEGRID_BOOTSTRAP_TOKEN:?run make .env}
      IDLEGRID_MANAGEMENT_URL: http://rabbitmq:15672
      IDLEGRID_REQUEST_RATE: ${IDLEGRID_REQUEST_RATE:-}

  coordinator:
    <<: *service
    command: [idlegrid, serve, coordinator]
    environment:
      <<: [*bus, *signing, *master, *database]

  scheduler:
    <<: *service
    command: [idlegrid, serve, scheduler]
    environment: *bus

  worker-gateway:
    <<: *service
    command: [idlegrid, serve, worker-gateway]
    environment:
      <<: [*bus, *signing, *master, *join]
    ulimits: *many-sockets

  # Its replicas are one warehouse: they share its volume and its catalogue, and make no further copies.
  warehouse: &warehouse
    <<: *service
    command: [idlegrid, serve, warehouse]
    environment: &warehouse-environment
      <<: [*bus, *signing, *database]
      IDLEGRID_WAREHOUSE_DIR: /var/lib/idlegrid/warehouse
      IDLEGRID_INTERNAL_URL: http://warehouse:8080
      IDLEGRID_COLLECT_AFTER: ${IDLEGRID_COLLECT_AFTER:-}
      IDLEGRID_COLLECT_UPLOADS_AFTER: ${IDLEGRID_COLLECT_UPLOADS_AFTER:-}
      IDLEGRID_SCRUB_EVERY: ${IDLEGRID_SCRUB_EVERY:-}
      IDLEGRID_SCRUB_RATE: ${IDLEGRID_SCRUB_RATE:-}
      IDLEGRID_WAREHOUSE_GONE_AFTER: ${IDLEGRID_WAREHOUSE_GONE_AFTER:-}
    volumes:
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
    environment: *join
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

  rabbitmq:
    <<: *common
    image: rabbitmq:4.2-management
    # The node keeps its data under its host name.
    hostname: rabbitmq
    user: rabbitmq
    environment:
      RABBITMQ_DEFAULT_USER: idlegrid
      RABBITMQ_DEFAULT_PASS: ${RABBITMQ_PASSWORD:?run make .env}
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - ./infra/rabbitmq.conf:/etc/rabbitmq/conf.d/20-idlegrid.conf:ro
    healthcheck:
      test: [CMD, rabbitmq-diagnostics, -q, check_port_listener, "5672"]
      interval: 15s
      timeout: 15s
      start_period: 120s

  mongodb:
    <<: *common
    image: mongo:8.0
    command: [mongod, --quiet, --noscripting]
    environment:
      MONGO_INITDB_ROOT_USERNAME: idlegrid
      MONGO_INITDB_ROOT_PASSWORD: ${MONGODB_PASSWORD:?run make .env}
      # The image sets rseq=0, with which MongoDB 8 refuses to start on recent kernels.
      GLIBC_TUNABLES: glibc.pthread.rseq=1
    volumes:
      - mongodb:/data/db
    healthcheck:
      # By name, because the server that sets up the first user listens only on loopback.
      test: [CMD, mongosh, --quiet, --host, mongodb, --eval, "db.adminCommand('ping')"]
      interval: 15s
      timeout: 15s
      start_period: 120s

networks:
  services:
    internal: true
  outside:

volumes:
  mongodb:
  rabbitmq:
  warehouse:
  warehouse-2:
