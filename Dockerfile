# The same image as scripts/image writes. For the one with AMD's runtime: --build-arg FLAGS=--rocm
FROM mambaorg/micromamba:2 AS micromamba

FROM debian:12 AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/micromamba
RUN apt-get update && apt-get install --yes --no-install-recommends ca-certificates
WORKDIR /src
COPY scripts scripts
RUN scripts/install-dependencies build gpu
RUN test "$(uname -m)" != x86_64 || scripts/install-dependencies rocm
COPY . .
RUN scripts/build

FROM build AS packing
RUN scripts/package --into /packages

# docker build --target packages --output DIR .
FROM scratch AS packages
COPY --from=packing /packages /

FROM build AS files
ARG FLAGS=""
RUN scripts/image --no-build $FLAGS --root /image

FROM scratch
COPY --from=files /image /
USER 65532:65532
ENV PATH=/usr/bin NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["whichrank-preflight"]
