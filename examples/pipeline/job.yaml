# covey run job.yaml
name: spirals
steps:
  prepare:
    command: python prepare.py
  search:
    after: [prepare]
    command: python train.py --lr ${{ lr }} --width ${{ width }}
    sweep:
      params: {lr: {log: [1e-4, 0.3]}, width: [16, 64]}
      trials: 12
      seed: 1
      goal: {minimize: val_loss}
      earlyStop: {minSteps: 100}
  evaluate:
    after: [search]
    command: python evaluate.py ${{ steps.search.output }}/model.npz
