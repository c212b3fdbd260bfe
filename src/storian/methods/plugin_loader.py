"""Execute a plugin's source and instantiate its Method subclass."""

import sys
from types import ModuleType
from typing import Any

from storian.config.run_spec import PluginSpec

PLUGIN_MODULE_NAME = "storian_plugin"


def load_plugin(plugin: PluginSpec) -> Any:
    """Return an instance of the class in `plugin.source`. The file at `plugin.path` is not read again."""
    module = sys.modules[PLUGIN_MODULE_NAME] = ModuleType(PLUGIN_MODULE_NAME)
    exec(compile(plugin.source, plugin.path, "exec"), vars(module))
    return getattr(module, plugin.name)(plugin.options)
