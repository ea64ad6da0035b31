<?xml version="1.0" encoding="UTF-8"?>
<orders>
  <order id="007">
    <line sku="nail">100</line>
    <line sku="glue">2</line>
    <note>Ring twice &amp; wait</note>
  </order>
  <order id="008">
    <line sku="rope">1</line>
    <note/>
  </order>
</orders>
