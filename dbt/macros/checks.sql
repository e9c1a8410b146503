{# What would lose a view's history, or be ignored, is refused before it is done. #}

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


{# Even incremental models and snapshots: to widen a column, dbt drops it with CASCADE. #}
{% macro check_inputs(node) %}
  {% for id in node.depends_on.nodes if id in graph.nodes %}
    {% set input = graph.nodes[id] %}
    {% if input.config.materialized == 'ephemeral' %}
      {% do weir.check_inputs(input) %}
    {% elif input.config.materialized not in ['continuous_view', 'seed'] %}
      {% do exceptions.raise_compiler_error(
           "A continuous view cannot read " ~ input.name ~ ", which is materialized as "
           ~ input.config.materialized ~ ": rebuilding that would drop the view. "
           ~ "Make it ephemeral or a continuous_view.") %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{#
  Stops a run before it begins if it would drop a continuous view.  That is so when a model that
  dbt drops with CASCADE is one now, or is read by one, whether or not dbt made that view.  The
  view's query is a plain view in weir_internal, so it is found by following views of views.
#}
{% macro protect_views() %}
  {% if execute and flags.WHICH in ['run', 'build', 'seed', 'retry'] and not flags.FULL_REFRESH %}
    {% set dropped = [] %}
    {% for id in selected_resources if id in graph.nodes %}
      {% set node = graph.nodes[id] %}
      {% if node.resource_type in ['model', 'seed']
            and node.config.materialized not in ['continuous_view', 'ephemeral']
            and (node.config.full_refresh or node.config.materialized not in ['incremental', 'seed']) %}
        {% do dropped.append(weir.literal(node.relation_name)) %}
      {% endif %}
    {% endfor %}

    {% set query %}
      with recursive reached (root, relid) as (
        select to_regclass(name), to_regclass(name)::oid
        from unnest(array[{{ dropped | join(', ') }}]::text[]) name
        union
        select root, ev_class from reached
        join pg_depend on refclassid = 'pg_class'::regclass and refobjid = relid
        join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid)
      select distinct root::text from reached join pg_class c on c.oid = relid
      where relnamespace = to_regnamespace('weir_internal')
         or exists (select from pg_trigger where tgrelid = relid and tgname = 'weir_guard')
    {% endset %}
    {% set roots = run_query(query).columns[0].values() if dropped %}
    {% if roots %}
      {% do exceptions.raise_compiler_error(
           "Rebuilding " ~ roots | join(', ') ~ " would drop a continuous view and its history. "
           ~ "Run with --full-refresh to accept that.") %}
    {% endif %}
  {% endif %}
{% endmacro %}
