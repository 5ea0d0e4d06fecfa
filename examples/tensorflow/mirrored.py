"""Fit a linear model with MultiWorkerMirroredStrategy, which reads TF_CONFIG."""

import tensorflow as tf

FEATURES, SAMPLES, STEPS = 8, 256, 30


def main() -> None:
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    world = strategy.num_replicas_in_sync

    def replica_id() -> tf.Tensor:
        return tf.identity(tf.distribute.get_replica_context().replica_id_in_sync_group)

    ids = strategy.run(replica_id)
    rank = int(strategy.experimental_local_results(ids)[0])
    total = strategy.reduce("SUM", strategy.run(lambda i: i + 1, args=(ids,)), axis=None)
    print(f"rank={rank} world={world} sum={int(total)}")

    # Each worker has different samples of the same linear function.
    x = tf.random.stateless_normal([SAMPLES, FEATURES], seed=[1, rank])
    y = x @ tf.random.stateless_normal([FEATURES, 1], seed=[0, 0])
    with strategy.scope():
        weights = tf.Variable(tf.zeros([FEATURES, 1]), aggregation=tf.VariableAggregation.SUM)

    def replica_step() -> tf.Tensor:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(x @ weights - y)) / world
        weights.assign_sub(0.05 * tape.gradient(loss, weights))
        return loss

    @tf.function
    def step() -> tf.Tensor:
        return strategy.reduce("SUM", strategy.run(replica_step), axis=None)

    losses = [float(step()) for _ in range(STEPS)]
    print(
        f"rank={rank} first_loss={losses[0]:.4f} last_loss={losses[-1]:.4f}"
        f" checksum={float(tf.reduce_sum(weights)):.6f}"
    )


if __name__ == "__main__":
    main()
