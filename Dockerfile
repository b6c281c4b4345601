FROM node:24-trixie-slim AS build
WORKDIR /source
COPY package.json package-lock.json ./
RUN npm ci --no-audit --no-fund
COPY . .
# Packing builds, and picks the same files as a release has.
RUN npm pack --loglevel=warn && tar -xzf bulkhead-*.tgz
RUN npm prune --omit=dev --no-audit --no-fund && mv node_modules package/

FROM node:24-trixie-slim
RUN apt-get update \
  && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git procps tini \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/package /opt/bulkhead
RUN ln -s /opt/bulkhead/bin/bulkhead.js /usr/local/bin/bulkhead && install -d -o 1000 -g 1000 -m 700 /data
ENV NODE_ENV=production BULKHEAD_HOST=0.0.0.0 BULKHEAD_DATA_DIR=/data PORT=7700
# A number, so that Kubernetes can tell that it is not root.
USER 1000:1000
WORKDIR /data
VOLUME /data
EXPOSE 7700
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
  CMD ["node", "-e", "fetch(`http://127.0.0.1:${process.env.PORT}/readyz`).then((r) => process.exit(r.ok ? 0 : 1))"]
# tini reaps the processes that commands leave behind.
ENTRYPOINT ["tini", "--", "bulkhead"]
CMD ["serve"]
