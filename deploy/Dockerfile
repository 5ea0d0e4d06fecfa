# It has no dashboard, which the operator does without.
# From the repository's root: docker build -f deploy/Dockerfile -t covey:0.1.0 .
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends \
      g++ cmake ninja-build libboost1.81-dev libcli11-dev libfmt-dev nlohmann-json3-dev \
      libyaml-dev libsqlite3-dev libjsonnet-dev libssl-dev libarchive-dev zlib1g-dev \
      libpcre2-dev libabsl-dev tzdata
WORKDIR /source
COPY CMakeLists.txt ./
COPY docs/openapi.yaml docs/
COPY src src
COPY examples examples
RUN cmake -G Ninja -B build && cmake --build build && install -s build/covey /usr/local/bin

# The shell and cp are for init containers, which copy the agent from this image into a pod.
FROM debian:12-slim
COPY --from=build /usr/local/bin/covey /usr/local/bin/covey
# For the time zones of CronJobs.
COPY --from=build /usr/share/zoneinfo /usr/share/zoneinfo
USER 65534:65534
CMD ["covey", "operator"]
