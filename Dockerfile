# An image of `airsl-wasm serve`. This file has not been built or run: the project's CI has no Docker.
#
#   docker build -t airsl-wasm .
#   docker run -p 127.0.0.1:8080:8080 -v "$PWD/tenants:/tenants:ro" -v airsl:/data airsl-wasm
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist --features precompiled \
    && python3 packages/notice/write_notice.py >target/NOTICE

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 10001 --home-dir /data --create-home airsl
COPY --from=build /source/target/dist/airsl-wasm /usr/local/bin/
COPY --from=build /source/LICENSE /source/target/NOTICE /usr/local/share/doc/airsl-wasm/
USER airsl
# The store and the operator's token go here.
WORKDIR /data
VOLUME /data
EXPOSE 8080
ENTRYPOINT ["airsl-wasm", "serve", "--policy-dir", "/tenants", "--listen", "0.0.0.0:8080"]
