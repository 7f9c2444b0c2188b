services:
  rabbet:
    build:
      context: ../..
      dockerfile: examples/deploy/Dockerfile
    environment:
      RABBET_STORE: postgresql://rabbet@db/rabbet
      PGPASSWORD: ${POSTGRES_PASSWORD:?}
      RABBET_SERVE_TOKEN: ${RABBET_SERVE_TOKEN:?}
      RABBET_MODEL: ${RABBET_MODEL:?}
      ANTHROPIC_API_KEY:
      OPENAI_API_KEY:
    ports: ["127.0.0.1:7723-7724:7723"]
    deploy:
      replicas: 2
    init: true
    restart: unless-stopped
    stop_grace_period: 30s
    depends_on:
      db:
        condition: service_healthy

  db:
    image: postgres:17
    environment:
      POSTGRES_USER: rabbet
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?}
    volumes: ["runs:/var/lib/postgresql/data"]
    healthcheck:
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "rabbet"]
      interval: 2s
      retries: 30

volumes:
  runs:
