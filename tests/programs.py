"""Counting the programs that JAX compiles."""

import jax


def compilations(call):
    """The names of the programs that a call lowers."""
    names = []

    def listen(event, _, fun_name=None, **__):
        if event.endswith("jaxpr_to_mlir_module_duration"):
            names.append(fun_name)

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        call()
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
    return names
