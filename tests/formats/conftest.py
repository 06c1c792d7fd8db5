from keras.src.utils.module_utils import tensorflow

# TensorFlow is installed for tf-keras alone. Keras would import it in every worker, which is slow.
tensorflow._available = False
