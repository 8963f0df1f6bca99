<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-sluiceway-run">
    <comment>Sluiceway run</comment>
    <sub-class-of type="application/vnd.sqlite3"/>
    <icon name="app.sluiceway.Sluiceway"/>
    <glob pattern="*.sluice"/>
  </mime-type>
</mime-info>
