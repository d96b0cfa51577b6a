<?xml version="1.0" encoding="UTF-8"?>
<!-- An empty profile, which leaves Fast DDS at its defaults. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles"/>
