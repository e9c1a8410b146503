{#
  dbt drops relations and columns with CASCADE, which takes along the continuous views that read
  them, whether or not dbt made those.  These macros let it do so only to a view that is being
  refreshed: by --full-refresh, or by its own model's full_refresh, which overrides the flag.

  What can be foreseen stops the run before it begins.  For the rest, the adapter looks up
  drop_relation and alter_column_type by name, and prefers a package's to dbt's own.
#}

{% macro is_refreshed(node) %}
  {% set setting = node.config.get('full_refresh') if node else none %}
  {{ return(flags.FULL_REFRESH if setting is none else setting) }}
{% endmacro %}


{# Whether a run changes it in place.  sync_all_columns retypes columns past alter_column_type below. #}
{% macro lasts(node) %}
  {{ return(node.config.materialized in ['seed', 'snapshot', 'incremental']
            and node.config.get('on_schema_change') != 'sync_all_columns') }}
{% endmacro %}


{#
  Raises an error if dropping these relations, or that column of one, would take a view along
  that is not being refreshed.  A continuous view's query is a plain view in weir_internal, and
  a part of its table.  So a drop goes from a relation to the rules that read it, from a rule to
  its view, and from that to the table.
#}
{% macro check_drop(names, column=none) %}
  {% set nodes = {} %}
  {% for node in graph.nodes.values() if node.config.materialized == 'continuous_view' %}
    {% do nodes.update({(node.schema, node.alias): node}) %}
  {% endfor %}

  {% set query %}
    with recursive reached (root, relid, attnum) as (
      select root, root::oid,
             (select attnum from pg_attribute where attrelid = root and attname = {{ weir.literal(column or '') }})
      from unnest(array[{% for name in names %}to_regclass({{ weir.literal(name) }}){{ ', ' if not loop.last }}{% endfor %}]) root
      union
      select root, next.relid, null::int2 from reached, lateral (
        select ev_class from pg_depend join pg_rewrite r on classid = 'pg_rewrite'::regclass and r.oid = objid
        where refclassid = 'pg_class'::regclass and refobjid = relid and refobjsubid = coalesce(attnum, refobjsubid)
        union all
        select refobjid from pg_depend
        where classid = 'pg_class'::regclass and objid = relid and refclassid = classid and deptype = 'i') next (relid))
    select distinct root::text, nspname::text, relname::text
    from reached join pg_class c on c.oid = relid join pg_namespace n on n.oid = relnamespace
    where exists (select from pg_trigger where tgrelid = relid and tgname = 'weir_guard')
    order by 1, 2, 3
  {% endset %}

  {% set losses = [] %}
  {% for root, schema, name in run_query(query).rows if not weir.is_refreshed(nodes.get((schema, name))) %}
    {% do losses.append(("Retyping " ~ root ~ "." ~ column if column else "Rebuilding " ~ root)
                        ~ " would drop continuous view " ~ schema ~ "." ~ name ~ " and its history.") %}
  {% endfor %}
  {% if losses %}
    {% do exceptions.raise_compiler_error(
         losses | join("\n") ~ "\nThat takes --full-refresh, and no full_refresh=false on the view's model.") %}
  {% endif %}
{% endmacro %}


{% macro protect_views() %}
  {% if execute and flags.WHICH in ['run', 'build', 'seed', 'retry'] %}
    {% set dropped = [] %}
    {% for id in selected_resources if id in graph.nodes %}
      {% set node = graph.nodes[id] %}
      {% if node.resource_type in ['model', 'seed']
            and node.config.materialized not in ['continuous_view', 'ephemeral']
            and (weir.is_refreshed(node) or not weir.lasts(node)) %}
        {% do dropped.append(node.relation_name) %}
      {% endif %}
    {% endfor %}
    {% do weir.check_drop(dropped) if dropped %}
  {% endif %}
{% endmacro %}


{% macro drop_relation(relation) %}
  {% do weir.check_drop([relation]) %}
  {{ return(dbt.drop_relation(relation)) }}
{% endmacro %}


{% macro alter_column_type(relation, column_name, new_column_type) %}
  {% do weir.check_drop([relation], column_name) %}
  {{ return(dbt.alter_column_type(relation, column_name, new_column_type)) }}
{% endmacro %}
