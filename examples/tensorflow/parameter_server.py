"""Fit a linear model with ParameterServerStrategy: the chief drives, the other tasks serve."""

import tensorflow as tf

FEATURES, SAMPLES, STEPS = 8, 256, 40


def serve(resolver: tf.distribute.cluster_resolver.TFConfigClusterResolver) -> None:
    tf.distribute.Server(
        resolver.cluster_spec(),
        job_name=resolver.task_type,
        task_index=resolver.task_id,
        protocol=resolver.rpc_layer or "grpc",
    ).join()


def coordinate(resolver: tf.distribute.cluster_resolver.TFConfigClusterResolver) -> None:
    strategy = tf.distribute.ParameterServerStrategy(resolver)
    coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)
    with strategy.scope():
        weights = tf.Variable(tf.zeros([FEATURES, 1]))
        steps = tf.Variable(0, dtype=tf.int64)

    def loss() -> tf.Tensor:
        x = tf.random.stateless_normal([SAMPLES, FEATURES], seed=[1, 0])
        y = x @ tf.random.stateless_normal([FEATURES, 1], seed=[0, 0])
        return tf.reduce_mean(tf.square(x @ weights - y))

    def replica_step() -> None:
        with tf.GradientTape() as tape:
            value = loss()
        weights.assign_sub(0.05 * tape.gradient(value, weights), use_locking=True)
        steps.assign_add(1, use_locking=True)

    @tf.function
    def step() -> None:
        strategy.run(replica_step)

    first_loss = float(loss())
    for _ in range(STEPS):
        coordinator.schedule(step)
    coordinator.join()

    cluster = resolver.cluster_spec()
    print(
        f"workers={cluster.num_tasks('worker')} ps={cluster.num_tasks('ps')}"
        f" steps={int(steps.numpy())} weights_on={tf.DeviceSpec.from_string(weights.device).job}"
    )
    # Updates are asynchronous, so the last loss varies a little between runs.
    print(f"first_loss={first_loss:.4f} last_loss={float(loss()):.4f}")


def main() -> None:
    resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
    if resolver.task_type in ("worker", "ps"):
        serve(resolver)
    else:
        coordinate(resolver)


if __name__ == "__main__":
    main()
