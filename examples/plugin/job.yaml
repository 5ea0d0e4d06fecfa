# Covey looks for covey-plugin-seed on PATH:
#   PATH=$PWD/examples/plugin:$PATH covey run examples/plugin/job.yaml
name: plugin
plugins:
  seed: {base: 100}
command: echo "seed=$SEED of $(cat "$SEEDS_FILE")"
roles:
  worker:
    replicas: 2
    processes: 2
