# A further host, which runs only labs: see docs/deployment.md.

name: labrun-host

services:
  worker:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      network: ${LABRUN_BUILD_NETWORK:-default}
      args: [http_proxy, https_proxy, no_proxy, HTTP_PROXY, HTTPS_PROXY, NO_PROXY]
    pull_policy: build
    command: [labrun, host, join]
    cpu_shares: 4096 # Ahead of the labs.
    restart: unless-stopped
    network_mode: host
    security_opt: [label=disable] # SELinux would keep it from Docker's socket.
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
      LABRUN_DOWNLOAD_CACHE_MB:
      LABRUN_HOME_MB_PER_SECOND:
      LABRUN_HOME_QUOTA:
      LABRUN_HOST_NAME:
      LABRUN_MAX_LABS:
      LABRUN_MEMORY_RESERVE_MB:
      LABRUN_PARALLEL_STARTS:
      LABRUN_RUNTIME:
      LABRUN_SPARE_LABS:
      http_proxy: ${http_proxy:-${HTTP_PROXY:-}}
      https_proxy: ${https_proxy:-${HTTPS_PROXY:-}}
      no_proxy: ${no_proxy:-${NO_PROXY:-}}
    volumes:
      - data:/data
      - type: bind
        source: ${LABRUN_LAB_EXTENSION:-.}
        target: /extension
        read_only: true
        bind: { create_host_path: false }
      - /var/run/docker.sock:/var/run/docker.sock

volumes:
  data:
