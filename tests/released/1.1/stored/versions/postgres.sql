CREATE TABLE public._jsonmill_deleted (
    name text NOT NULL,
    key text NOT NULL,
    version text NOT NULL
);
CREATE TABLE public.lines (
    order_id bigint,
    sku text,
    price numeric(12,2)
);
CREATE TABLE public.orders (
    id bigint NOT NULL,
    version bigint,
    status text
);
INSERT INTO public._jsonmill_deleted VALUES ('orders', '["3"]', '4');
INSERT INTO public._jsonmill_deleted VALUES ('orders', '["4"]', '2');
INSERT INTO public.lines VALUES (1, 'nail', 0.25);
INSERT INTO public.lines VALUES (1, 'saw', 19.95);
INSERT INTO public.lines VALUES (2, 'glue', 3.75);
INSERT INTO public.lines VALUES (5, 'file', 4.45);
INSERT INTO public.lines VALUES (6, 'awl', 2.15);
INSERT INTO public.orders VALUES (1, 5, 'paid');
INSERT INTO public.orders VALUES (2, 1, 'open');
INSERT INTO public.orders VALUES (5, 1, 'open');
INSERT INTO public.orders VALUES (6, 1, 'open');
ALTER TABLE ONLY public._jsonmill_deleted
    ADD CONSTRAINT _jsonmill_deleted_pkey PRIMARY KEY (name, key);
ALTER TABLE ONLY public.orders
    ADD CONSTRAINT orders_pkey PRIMARY KEY (id);
CREATE INDEX _jsonmill_lines_parent ON public.lines USING btree (order_id);
