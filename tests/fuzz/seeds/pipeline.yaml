name: nightly
params: {lr: 0.1}
schedule: {cron: 30 2 * * mon-fri, timeZone: UTC, overlap: replace}
env: {A: a}
steps:
  prepare: {command: python prepare.py}
  search:
    after: [prepare]
    command: python train.py --lr ${{ lr }} --data ${{ steps.prepare.output }}
    sweep:
      params: {lr: {log: [1e-5, 0.1]}, layers: {integer: [2, 8]}, size: [s, m]}
      trials: 6
      goal: {minimize: loss}
      earlyStop: {minSteps: 10, factor: 3}
  evaluate: {after: search, command: "python evaluate.py ${{ steps.search.params.lr }}"}
