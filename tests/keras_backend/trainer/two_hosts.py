import keras
from small_models import X, batches, by_hand, expect_trained_on, fit, line

import lockstep
from lockstep._strategy import current_strategy

model = line()
given = [keras.callbacks.CSVLogger("log.csv"), lockstep.callbacks.Resumable("run")]
fit(
    model,
    (batch for batch in batches() * 2),
    steps_per_epoch=3,
    epochs=2,
    verbose=2,
    callbacks=given,
)
expect_trained_on(model, batches() * 2)
assert abs(model.predict(X, batch_size=7, verbose=0) - X @ by_hand(batches() * 2)[0]).max() < 1e-5
print(f"trained on {current_strategy().replicas()} replicas")
