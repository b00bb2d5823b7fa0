# A further host, which runs only labs: see docs/deployment.md.

name: labrun-host

services:
  worker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      network: ${LABRUN_BUILD_NETWORK:-default}
    pull_policy: build
    command: [labrun, host, join]
    restart: unless-stopped
    network_mode: host
    logging:
      driver: json-file
      options: { max-size: 20m, max-file: "5" }
    environment:
      LABRUN_JOIN: ${LABRUN_JOIN:?the token from `labrun host token`}
      LABRUN_WORKER_BIND: ${LABRUN_PRIVATE_ADDRESS:?this machine's address on the hosts' private network}
      LABRUN_WORKER_PORT: ${LABRUN_WORKER_PORT:-8100}
      LABRUN_LAB_EXTENSION: ${LABRUN_LAB_EXTENSION:+/extension}
      LABRUN_BUILD_NETWORK:
      LABRUN_DISK_FLOOR_MB:
      LABRUN_HOME_QUOTA:
      LABRUN_HOST_NAME:
      LABRUN_MAX_LABS:
      LABRUN_MEMORY_RESERVE_MB:
      LABRUN_PARALLEL_STARTS:
      LABRUN_RUNTIME:
      LABRUN_SPARE_LABS:
    volumes:
      - data:/data
      - ${LABRUN_LAB_EXTENSION:-.}:/extension:ro
      - /var/run/docker.sock:/var/run/docker.sock

volumes:
  data:
