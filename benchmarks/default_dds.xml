<?xml version="1.0" encoding="UTF-8"?>
<!-- A profile that leaves Fast DDS at its defaults. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <participant profile_name="unused"><rtps/></participant>
</profiles>
