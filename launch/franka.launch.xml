<?xml version="1.0"?>
<!-- Online RL on a Franka. Bring up the arm's controllers and the cameras first: docs/franka.md. -->
<launch>
  <arg name="recipe" default="franka-ros" description="franka-ros, franka-joints-ros, or a TOML file that extends a Franka's recipe"/>

  <include file="$(dirname)/actor.launch.xml">
    <arg name="recipe" value="$(var recipe)"/>
  </include>
</launch>
