"""`subspan info`: describe a model file."""

from subspan.cli.options import JsonOption, ModelArgument
from subspan.cli.printing import print_json, print_result


def print_model_info(model_path: ModelArgument, as_json: JsonOption = False) -> None:
    """Describe the contents of a model file."""
    from subspan.serialization.model_info import describe_model_file

    info = describe_model_file(model_path)
    if as_json:
        print_json(info)
    else:
        print_result(*(f"{key.replace('_', ' ')}: {_format_value(info[key])}" for key in info))


def _format_value(value: object) -> str:
    """Format a scalar, list or dictionary on one line, with floats rounded."""
    if isinstance(value, dict):
        items = ((key, round(x, 2) if isinstance(x, float) else x) for key, x in value.items())
        return ", ".join(f"{key} ({item})" for key, item in items)
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.4g}" if isinstance(value, float) else str(value)
