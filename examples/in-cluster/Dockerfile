# From the top of the checkout, on Linux, after "npm run release":
#   docker build -f examples/in-cluster/Dockerfile -t registry.example.com/tillerless dist/release
# The executable needs glibc and libstdc++, which this base has and Alpine lacks.
FROM gcr.io/distroless/cc-debian12:nonroot
ARG TARGETARCH
ADD parity-*-linux-${TARGETARCH}.tgz /opt/tillerless/
ENTRYPOINT ["/opt/tillerless/tillerless"]
