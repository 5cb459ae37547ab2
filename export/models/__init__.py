"""Network architectures, their shared detection head, and the file format of trained models.

Attribute names of `nn.Module` classes are keys in the stored weights. Do not rename them.
"""
