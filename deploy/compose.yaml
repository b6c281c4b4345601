# docs/deploying.md says how to make the .env file that belongs beside this one.
name: bulkhead

services:
  bulkhead:
    build: ..
    env_file: .env
    environment:
      BULKHEAD_DATABASE_URL: postgres://bulkhead:${POSTGRES_PASSWORD:?see docs/deploying.md}@postgres/bulkhead
      BULKHEAD_MASTER_KEY: ${BULKHEAD_MASTER_KEY:?see docs/deploying.md}
    ports:
      - 127.0.0.1:7700:7700
    volumes:
      - data:/data
    tmpfs: /tmp
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    # Longer than BULKHEAD_DRAIN_MS, with time to hand the rest over.
    stop_grace_period: 40s
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: bulkhead
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploying.md}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # By TCP, since the server that sets up a new database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, bulkhead]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  data:
  postgres:
