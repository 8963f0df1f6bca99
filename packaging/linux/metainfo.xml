<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>app.sluiceway.Sluiceway</id>
  <name>Sluiceway</name>
  <summary>Run jobs at the limit, and never over it</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <project_license>MIT</project_license>
  <description>
    <p>Sluiceway sends a queue of requests, commands or Python jobs as fast as their limits allow.
    It plots the work live, lets you pause and reorder it, and says why a job is waiting.</p>
  </description>
  <launchable type="desktop-id">app.sluiceway.Sluiceway.desktop</launchable>
  <provides>
    <binary>sluiceway</binary>
    <mediatype>application/x-sluiceway-run</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
  <releases><release version="{version}" date="{date}"/></releases>
</component>
