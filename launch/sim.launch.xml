<?xml version="1.0"?>
<!-- A rehearsal: the actor and the driver of a real Franka, with the twin behind the topics. -->
<launch>
  <arg name="recipe" default="franka-twin" description="franka-twin, franka-joints-twin, or a TOML file that extends one"/>
  <arg name="namespace" default="rehearsal" description="never that of a real robot"/>
  <arg name="mode" default="practice" description="practice, or deploy to run a finished bundle when a service is called"/>
  <arg name="out" default="runs/rehearsal" description="the run's folder; a run that is there goes on"/>
  <arg name="task" default="robot_rl.sim.pick:Pick" description="the class of the twin's scene"/>
  <arg name="scripted" default="true" description="a script starts, corrects and judges episodes; false leaves it to you"/>

  <include file="$(dirname)/actor.launch.xml">
    <arg name="recipe" value="$(var recipe)"/>
  </include>

  <node pkg="robot_rl" exec="twin" namespace="$(var namespace)" output="screen" on_exit="shutdown">
    <param name="recipe" value="$(var recipe)" type="str"/>
    <param name="flags" value="$(var flags)" type="str"/>
    <param name="mode" value="$(var mode)" type="str"/>
    <param name="task" value="$(var task)" type="str"/>
    <param name="scripted" value="$(var scripted)" type="bool"/>
  </node>
</launch>
