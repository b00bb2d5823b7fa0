# `docker compose up`. Settings go in the environment or in .env: see docs/settings.md.

# A proxy in Docker's client configuration still arrives, under the names in capitals.
x-proxy: &proxy
  http_proxy: ${http_proxy:-${HTTP_PROXY:-}}
  https_proxy: ${https_proxy:-${HTTPS_PROXY:-}}
  no_proxy: ${no_proxy:-${NO_PROXY:-}}

x-platform: &platform
  image: ${COMPOSE_PROJECT_NAME}-platform
  pull_policy: never
  cpu_shares: &ahead-of-labs 4096
  logging: &logging
    driver: json-file
    options: { max-size: 20m, max-file: "5" }
  environment: &settings
    LABRUN_DATABASE_URL: postgresql://labrun@postgres/labrun
    LABRUN_REDIS_URL: redis://redis
    LABRUN_COURSES: /courses
    LABRUN_BIND: 0.0.0.0
    LABRUN_PORT: ${LABRUN_PORT:-8000}
    LABRUN_TRUSTED_PROXIES: ${LABRUN_TRUSTED_PROXIES:-${LABRUN_DOMAIN:+*}}
    LABRUN_HOST_NAME: ${LABRUN_HOST_NAME:-main}
    LABRUN_WORKER_BIND: 0.0.0.0
    LABRUN_WORKER_PORT: 8100
    LABRUN_WORKER_ADDRESS: worker:8100
    LABRUN_LAB_EXTENSION: ${LABRUN_LAB_EXTENSION:+/extension}
    # These pass through where they are set.
    LABRUN_BACKUP_HOURS:
    LABRUN_BUILD_NETWORK:
    LABRUN_DISK_FLOOR_MB:
    LABRUN_DOMAIN:
    LABRUN_DOWNLOAD_CACHE_MB:
    LABRUN_ENVIRONMENT_MB:
    LABRUN_HOME_MB:
    LABRUN_HOME_MB_PER_SECOND:
    LABRUN_HOME_QUOTA:
    LABRUN_IDLE_SECONDS:
    LABRUN_KEEP_BACKUPS:
    LABRUN_KEEP_RESET_DAYS:
    LABRUN_KEEP_RUNS_DAYS:
    LABRUN_LAB_AGE_SECONDS:
    LABRUN_LAB_CPUS:
    LABRUN_LAB_MEMORY_MB:
    LABRUN_LAB_PROCESSES:
    LABRUN_LOG_FORMAT:
    LABRUN_MAIL_FROM:
    LABRUN_MAX_LABS:
    LABRUN_MEMORY_RESERVE_MB:
    LABRUN_METRICS_TOKEN:
    LABRUN_OIDC_ALLOW:
    LABRUN_OIDC_CLIENT_ID:
    LABRUN_OIDC_CLIENT_SECRET:
    LABRUN_OIDC_ISSUER:
    LABRUN_OIDC_NAME:
    LABRUN_OIDC_SCOPES:
    LABRUN_OIDC_TEACHERS:
    LABRUN_PARALLEL_STARTS:
    LABRUN_PASSWORDS:
    LABRUN_PRIVATE_SOURCES:
    LABRUN_PROTECTED_SECONDS:
    LABRUN_PUBLIC_URL:
    LABRUN_RUNTIME:
    LABRUN_RUN_SECONDS:
    LABRUN_SMTP_URL:
    LABRUN_SPARE_LABS:
    LABRUN_STORED_OUTPUT_MB:
    LABRUN_TEACHER_STORAGE_MB:
    LABRUN_TIME_ZONE:
    LABRUN_WEB_PROCESSES:
  volumes:
    - data:/data:ro
    - &courses
      type: bind
      source: ${LABRUN_COURSES:-./courses}
      target: /courses
      read_only: true
      bind: { create_host_path: false } # A mistyped name must not become an empty folder.

services:
  # Generates the secrets once, and hands each store its own password only.
  init:
    <<: *platform
    build:
      context: .
      dockerfile: deploy/Dockerfile
      network: ${LABRUN_BUILD_NETWORK:-default}
      args: [http_proxy, https_proxy, no_proxy, HTTP_PROXY, HTTPS_PROXY, NO_PROXY]
    pull_policy: build
    network_mode: none
    command:
      - sh
      - -ec
      - |
        labrun init
        chown -R labrun /data
        install -m 444 /data/database-password /for-postgres/password
        printf 'save ""\nrequirepass %s\n' "$$(cat /data/redis-password)" > /for-redis/redis.conf
    volumes:
      - data:/data
      - postgres-secret:/for-postgres
      - redis-secret:/for-redis

  postgres:
    image: postgres:17
    cpu_shares: *ahead-of-labs
    restart: unless-stopped
    logging: *logging
    depends_on:
      init: { condition: service_completed_successfully }
    environment:
      POSTGRES_USER: labrun
      POSTGRES_PASSWORD_FILE: /secret/password
    volumes:
      - postgres:/var/lib/postgresql/data
      - postgres-secret:/secret:ro
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, labrun]
      interval: 10s # Each check is a `docker exec`, whose CPU time comes before the labs'.
      start_period: 2m

  redis:
    image: redis:8
    cpu_shares: *ahead-of-labs
    restart: unless-stopped
    logging: *logging
    depends_on:
      init: { condition: service_completed_successfully }
    command: [redis-server, /secret/redis.conf, --protected-mode, "no"]
    tmpfs: [/data] # It keeps nothing, so it needs no nameless volume.
    volumes:
      - redis-secret:/secret:ro
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q NOAUTH"]
      interval: 10s
      start_period: 1m

  migrations:
    <<: *platform
    command: [labrun, migrate, "--folder-name=${LABRUN_COURSES:-courses}"]
    security_opt: [label=disable] # SELinux would keep it from the host's folders.
    depends_on:
      postgres: { condition: service_healthy }
    volumes:
      - data:/data # For the copy of the database.
      - *courses

  # The only service with Docker's socket. On its first start it builds the lab image.
  worker:
    <<: *platform
    command: [labrun, worker]
    restart: unless-stopped
    security_opt: [label=disable]
    depends_on:
      migrations: { condition: service_completed_successfully }
      redis: { condition: service_healthy }
    environment:
      <<: [*settings, *proxy]
      LABRUN_BACKUP_DIR: /backups
    volumes:
      - data:/data
      - *courses
      - ${LABRUN_BACKUP_DIR:-backups}:/backups
      - type: bind
        source: ${LABRUN_LAB_EXTENSION:-./deploy}
        target: /extension
        read_only: true
        bind: { create_host_path: false }
      - /var/run/docker.sock:/var/run/docker.sock
    healthcheck:
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/8100"]
      interval: 10s
      start_period: 1h

  web:
    <<: *platform
    command: [labrun, web]
    restart: unless-stopped
    user: labrun
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    depends_on:
      worker: { condition: service_healthy }
    environment:
      <<: [*settings, *proxy] # It reaches git servers, the sign-in provider and platforms.
    ports:
      - ${LABRUN_BIND:-127.0.0.1}:${LABRUN_PORT:-8000}:${LABRUN_PORT:-8000}
    healthcheck:
      test:
        - CMD
        - bash
        - -c
        - >-
          exec 3<>/dev/tcp/127.0.0.1/$$LABRUN_PORT;
          printf 'GET /api/health HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3;
          grep -q '^HTTP/1.. 200' <&3
      interval: 10s
      start_period: 2m

  caddy:
    image: ${COMPOSE_PROJECT_NAME}-platform
    pull_policy: never
    cpu_shares: *ahead-of-labs
    # One with LABRUN_DOMAIN set, and none without.
    scale: 0${LABRUN_DOMAIN:+1}
    command: [caddy, run, --config, /etc/caddy/Caddyfile]
    restart: unless-stopped
    logging: *logging
    depends_on:
      web: { condition: service_started }
    environment:
      <<: *proxy
      NO_PROXY: web
      no_proxy: web
      LABRUN_DOMAIN:
      LABRUN_PORT: ${LABRUN_PORT:-8000}
      LABRUN_TLS_DIRECTIVE: ${LABRUN_TLS:+tls ${LABRUN_TLS:-}}
      XDG_DATA_HOME: /certificates
    ports:
      - ${LABRUN_HTTP_PORT:-80}:80
      - ${LABRUN_HTTPS_PORT:-443}:443
    volumes:
      - certificates:/certificates

volumes:
  backups:
  certificates:
  data:
  postgres:
  postgres-secret:
  redis-secret:
