//! Each operation in a few lines of burn tensors: the specification that the others answer to.
