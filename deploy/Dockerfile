# From the checkout's root: docker build -f deploy/Dockerfile -t tabmux .
# docs/network.md has the `docker run` line, with the flags that Chrome needs.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY crates crates
RUN cargo build --locked --release

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates chromium fonts-liberation fonts-noto-color-emoji tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home tabmux \
    && install -d -o tabmux /data
COPY --from=build /source/target/release/tabmux /usr/local/bin/
# Not root, so Chrome keeps its sandbox. That needs user namespaces, which the usual seccomp profile forbids.
USER 10001
ENV TABMUX_HOME=/data/tabmux
VOLUME /data
EXPOSE 9334
ENTRYPOINT ["tini", "--", "tabmux"]
CMD ["serve", "--listen", ":9334", "--shutdown-kills-browsers"]
