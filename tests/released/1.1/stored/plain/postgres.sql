CREATE TABLE public.lines (
    _record bigint NOT NULL,
    lines_index bigint NOT NULL,
    sku text
);
CREATE TABLE public.lines_tags (
    _record bigint NOT NULL,
    lines_index bigint NOT NULL,
    lines_tags_index bigint NOT NULL,
    value text
);
CREATE TABLE public.orders (
    _record bigint NOT NULL,
    id bigint,
    placed date,
    ship_town text
);
INSERT INTO public.lines VALUES (1, 0, 'nail');
INSERT INTO public.lines VALUES (1, 1, 'saw');
INSERT INTO public.lines VALUES (2, 0, 'glue');
INSERT INTO public.lines_tags VALUES (1, 0, 0, 'small');
INSERT INTO public.lines_tags VALUES (1, 1, 0, 'sharp');
INSERT INTO public.lines_tags VALUES (1, 1, 1, 'long');
INSERT INTO public.lines_tags VALUES (2, 0, 0, 'wet');
INSERT INTO public.orders VALUES (1, 1, '2026-01-31', 'Ely');
INSERT INTO public.orders VALUES (2, 2, '2026-02-01', 'Rye');
ALTER TABLE ONLY public.lines
    ADD CONSTRAINT lines_pkey PRIMARY KEY (_record, lines_index);
ALTER TABLE ONLY public.lines_tags
    ADD CONSTRAINT lines_tags_pkey PRIMARY KEY (_record, lines_index, lines_tags_index);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (_record);
