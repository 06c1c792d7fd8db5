from keras.src.utils import module_utils

# TensorFlow is installed for tf-keras alone. Keras would import it in every worker, which is slow.
module_utils.tensorflow._available = False
