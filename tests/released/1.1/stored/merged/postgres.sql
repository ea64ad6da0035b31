CREATE TABLE public._jsonmill_tables (
    name text NOT NULL,
    version text NOT NULL,
    definitions text NOT NULL
);
CREATE TABLE public.lines (
    orders_id bigint NOT NULL,
    lines_index bigint NOT NULL,
    sku text
);
CREATE TABLE public.lines_tags (
    orders_id bigint NOT NULL,
    lines_index bigint NOT NULL,
    lines_tags_index bigint NOT NULL,
    value text
);
CREATE TABLE public.orders (
    id bigint NOT NULL,
    placed date,
    ship_town text
);
INSERT INTO public._jsonmill_tables VALUES ('orders', '1', '{
  "datasetName": "orders",
  "jsonDatasetOrganization": "SINGLETON_JSON_VALUE",
  "tableDefinitions": [
    {
      "tableName": "orders",
      "tableDriverSpecification": "$[*]",
      "oneOrMany": true,
      "primaryKey": ["id"],
      "fieldDefinitions": [
        {"fieldName": "id", "fieldSpecificationString": "@.id", "fieldType": "integer"},
        {"fieldName": "placed", "fieldSpecificationString": "@.placed", "fieldType": "date"},
        {"fieldName": "ship_town", "fieldSpecificationString": "@.ship.town", "fieldType": "string"}
      ]
    },
    {
      "tableName": "lines",
      "tableDriverSpecification": "$[*].lines[*]",
      "primaryKey": ["orders_id", "lines_index"],
      "parentTable": "orders",
      "parentKey": ["orders_id"],
      "fieldDefinitions": [
        {"fieldName": "orders_id", "fieldSpecificationString": "$[*].id", "fieldType": "integer"},
        {"fieldName": "lines_index", "fieldSpecificationString": "$[*].lines[*]~", "fieldType": "integer"},
        {"fieldName": "sku", "fieldSpecificationString": "@.sku", "fieldType": "string"}
      ]
    },
    {
      "tableName": "lines_tags",
      "tableDriverSpecification": "$[*].lines[*].tags[*]",
      "primaryKey": ["orders_id", "lines_index", "lines_tags_index"],
      "parentTable": "lines",
      "fieldDefinitions": [
        {"fieldName": "orders_id", "fieldSpecificationString": "$[*].id", "fieldType": "integer"},
        {"fieldName": "lines_index", "fieldSpecificationString": "$[*].lines[*]~", "fieldType": "integer"},
        {"fieldName": "lines_tags_index", "fieldSpecificationString": "$[*].lines[*].tags[*]~", "fieldType": "integer"},
        {"fieldName": "value", "fieldSpecificationString": "@", "fieldType": "string"}
      ]
    }
  ]
}
');
INSERT INTO public.lines VALUES (1, 0, 'nail');
INSERT INTO public.lines VALUES (1, 1, 'saw');
INSERT INTO public.lines VALUES (2, 0, 'glue');
INSERT INTO public.lines_tags VALUES (1, 0, 0, 'small');
INSERT INTO public.lines_tags VALUES (1, 1, 0, 'sharp');
INSERT INTO public.lines_tags VALUES (1, 1, 1, 'long');
INSERT INTO public.lines_tags VALUES (2, 0, 0, 'wet');
INSERT INTO public.orders VALUES (1, '2026-01-31', 'Ely');
INSERT INTO public.orders VALUES (2, '2026-02-01', 'Rye');
ALTER TABLE ONLY public._jsonmill_tables
    ADD CONSTRAINT _jsonmill_tables_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (orders_id, lines_index);
ALTER TABLE ONLY public.lines_tags
    ADD CONSTRAINT lines_tags_pkey PRIMARY KEY (orders_id, lines_index, lines_tags_index);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
