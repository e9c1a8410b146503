{#
  A model as a continuous view.

  dbt's own materializations build a new relation and drop the old one.  A continuous view may be
  the only copy of its events, so this one changes it in place, and Weir refuses what would lose rows.
#}
{% materialization continuous_view, adapter='postgres' %}
  {% set relation = this.incorporate(type='table') %}
  {% do weir.check_model() %}

  {{ run_hooks(pre_hooks, inside_transaction=False) }}

  {# Those commit unknown to dbt, which would begin no new transaction: a drop could not be undone. #}
  {% if pre_hooks | rejectattr('transaction') | list %}
    {% do run_query('begin') %}
  {% endif %}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}

  {% set existing = load_cached_relation(this) %}
  {% if existing is not none %}
    {% set continuous = weir.is_continuous(relation) %}
    {% if should_full_refresh() %}
      {% if not (continuous and weir.keeps_columns(relation, sql)) %}
        {% do adapter.drop_relation(existing) %}
      {% endif %}
    {% elif continuous is false %}
      {% do exceptions.raise_compiler_error(
           relation ~ " is not a continuous view. Run with --full-refresh to drop it and make one.") %}
    {% endif %}
  {% endif %}

  {% call statement('main') %}
    {{ config.get('sql_header') or '' }}
    create table {{ relation }} with ({{ weir.options() }}) as (
      {{ sql }}
    )
  {% endcall %}

  {% do weir.sync_indexes(relation) %}
  {% do apply_grants(relation, config.get('grants'), should_revoke=existing is not none) %}
  {% do persist_docs(relation, model) %}
  {{ run_hooks(post_hooks, inside_transaction=True) }}
  {% do adapter.commit() %}

  {# Workers fill the table after the commit, and the tests and models that come next read it. #}
  {% set timeout = var('weir_flush_timeout', '1 hour') %}
  {% if timeout %}
    {% call statement('flush') %}
      select weir.flush({{ weir.literal(relation) }}, {{ weir.literal(timeout) }})
    {% endcall %}
    {% do adapter.commit() %}
  {% endif %}

  {{ run_hooks(post_hooks, inside_transaction=False) }}
  {{ return({'relations': [relation]}) }}
{% endmaterialization %}


{% macro literal(value) -%}
  E'{{ value | string | replace("\\", "\\\\") | replace("'", "''") }}'
{%- endmacro %}


{# The statement's options.  Names are quoted part by part, for "set.timezone". #}
{% macro options() %}
  {% set refresh = should_full_refresh() %}
  {% set options = ['continuous', 'replace'] + (['force'] if refresh else []) %}
  {% for name, value in model.config.meta.get('weir', {}).items() %}
    {% if name | lower in ['continuous', 'replace', 'force'] %}
      {% do exceptions.raise_compiler_error(
           'Option "' ~ name ~ '" is not for models. To compute a view again, run with --full-refresh.') %}
    {% elif not (refresh and name | lower == 'partial') %}
      {% do options.append('"' ~ name | lower | replace('"', '""') | replace('.', '"."') ~ '" = '
                           ~ weir.literal(value)) %}
    {% endif %}
  {% endfor %}
  {{ return(options | join(', ')) }}
{% endmacro %}


{# None if the relation is gone: dbt's cache does not see a CASCADE that passes through Weir. #}
{% macro is_continuous(relation) %}
  {% set query %}
    select exists (select from pg_trigger where tgrelid = c.oid and tgname = 'weir_guard')
    from pg_class c where c.oid = to_regclass({{ weir.literal(relation) }})
  {% endset %}
  {% set rows = run_query(query).rows %}
  {{ return(true if rows and rows[0][0] else false if rows else none) }}
{% endmacro %}


{# Whether the query's columns begin with the relation's, as REPLACE demands. #}
{% macro keeps_columns(relation, sql) %}
  {% set query %}
    {{ config.get('sql_header') or '' }}
    create temporary view weir_model as (
      {{ sql }}
    );
    select not exists (
      select attnum, attname, atttypid, atttypmod, attcollation from pg_attribute
      where attrelid = {{ weir.literal(relation) }}::regclass and attnum > 0
      except
      select attnum, attname, atttypid, atttypmod, attcollation from pg_attribute
      where attrelid = 'pg_temp.weir_model'::regclass)
  {% endset %}
  {% set kept = run_query(query).rows[0][0] %}
  {% do run_query('drop view pg_temp.weir_model') %}
  {{ return(kept) }}
{% endmacro %}


{# dbt names an index by the time of the run.  These outlive the run, so go by their definitions. #}
{% macro sync_indexes(relation) %}
  {% set wanted = {} %}
  {% for entry in config.get('indexes') or [] %}
    {% set index = adapter.parse_index(entry) %}
    {% set name = 'dbt_' ~ local_md5([relation.identifier, index.columns, index.unique, index.type] | string) %}
    {% do wanted.update({name: index}) %}
  {% endfor %}

  {% set query %}
    select relname::text, indexrelid::regclass::text from pg_index join pg_class c on c.oid = indexrelid
    where indrelid = {{ weir.literal(relation) }}::regclass and relname ~ '^dbt_[0-9a-f]{32}$'
  {% endset %}
  {% for row in run_query(query).rows %}
    {% if wanted.pop(row[0], none) is none %}
      {% do run_query('drop index ' ~ row[1]) %}
    {% endif %}
  {% endfor %}

  {% for name, index in wanted.items() %}
    {% call statement('index') %}
      create {{ 'unique' if index.unique }} index {{ name }} on {{ relation }}
      using {{ index.type or 'btree' }} ({{ index.columns | join(', ') }})
    {% endcall %}
  {% endfor %}
{% endmacro %}
