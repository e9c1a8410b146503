{# What a continuous view's model may not ask for. #}

{% macro check_model() %}
  {# These put a filter into the query, and the view would be replaced by that. #}
  {% for flag in ['empty', 'sample'] if invocation_args_dict.get(flag) %}
    {% do exceptions.raise_compiler_error("A continuous view cannot be run with --" ~ flag ~ ".") %}
  {% endfor %}

  {% if config.get('contract').enforced or config.get('unlogged') %}
    {% do exceptions.raise_compiler_error("A continuous view cannot be unlogged, or enforce a contract.") %}
  {% endif %}

  {% for name in ['emit', 'keep', 'correct_for', 'fill', 'clock', 'on_error', 'follow', 'time', 'lateness',
                  'idle', 'max_ahead', 'sink', 'notify', 'together', 'parallel', 'partition_by', 'partial',
                  'force', 'weir'] if name in model.config %}
    {% do exceptions.raise_compiler_error(
         '"' ~ name ~ "\" is not a config. Give Weir's options as meta={'weir': {'keep': '30 days'}}.") %}
  {% endfor %}

  {% do weir.check_inputs(model) %}
{% endmacro %}


{# The others are dropped with CASCADE in every run. #}
{% macro check_inputs(node) %}
  {% for id in node.depends_on.nodes if id in graph.nodes %}
    {% set input = graph.nodes[id] %}
    {% if input.config.materialized == 'ephemeral' %}
      {% do weir.check_inputs(input) %}
    {% elif input.config.materialized != 'continuous_view' and not weir.lasts(input) %}
      {% do exceptions.raise_compiler_error(
           "A continuous view cannot read " ~ input.name ~ ", which is materialized as "
           ~ input.config.materialized ~ (" with sync_all_columns" if input.config.materialized == 'incremental' else "")
           ~ ": rebuilding that would drop the view. Make it ephemeral, incremental or a continuous_view.") %}
    {% endif %}
  {% endfor %}
{% endmacro %}
