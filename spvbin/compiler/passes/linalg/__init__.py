"""From tensors and structured operations to loops on memrefs, with as few temporaries as possible."""
