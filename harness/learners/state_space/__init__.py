"""A small nonlinear state-space model, fitted on its free run by Levenberg-Marquardt.

At each step, with the state x and the inputs u:

    z = [x, u, 1]    v = [z, activation(inner @ z)]    y = read @ v    x += gain * (drift @ v)
"""
