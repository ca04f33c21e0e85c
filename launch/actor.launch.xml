<?xml version="1.0"?>
<!-- The actor, for any recipe. The files of the robots include this one, and so take all of its arguments. -->
<launch>
  <arg name="recipe" description="a built-in recipe's name, or a TOML file"/>
  <arg name="mode" default="practice" description="practice, or deploy to run a finished bundle when a service is called"/>
  <arg name="bundle" default="" description="the starting policy, instead of the recipe's"/>
  <arg name="learner" default="" description="a running learner's address; without one, the actor starts its own"/>
  <arg name="out" default="" description="the run's folder, for the actor's own learner, or a deployment's recording; one that is there goes on"/>
  <arg name="server" default="" description="a running `robot-rl serve`; without one, the actor starts its own"/>
  <arg name="keys" default="" description="a folder from `robot-rl keys`, to reach another computer"/>
  <arg name="namespace" default="/" description="of the nodes, and of the robot's topics"/>
  <arg name="dry_run" default="false" description="read the robot and run everything, but send no command"/>
  <arg name="joy" default="false" description="start the joy package's game_controller_node"/>
  <arg name="host" default="" description="the robot option host: a Franka's control box, for franky"/>
  <arg name="interface" default="" description="the robot option interface: the network interface to a Go2"/>
  <arg name="flags" default="" description="recipe keys, as on the command line of `robot-rl actor`"/>

  <!-- No name: launch would give it to the driver's node too. The timeout lets the learner save. -->
  <node pkg="robot_rl" exec="actor" namespace="$(var namespace)" output="screen" on_exit="shutdown" sigterm_timeout="40">
    <param name="recipe" value="$(var recipe)" type="str"/>
    <param name="mode" value="$(var mode)" type="str"/>
    <param name="bundle" value="$(var bundle)" type="str"/>
    <param name="learner" value="$(var learner)" type="str"/>
    <param name="out" value="$(var out)" type="str"/>
    <param name="server" value="$(var server)" type="str"/>
    <param name="keys" value="$(var keys)" type="str"/>
    <param name="dry_run" value="$(var dry_run)" type="bool"/>
    <param name="host" value="$(var host)" type="str"/>
    <param name="interface" value="$(var interface)" type="str"/>
    <param name="flags" value="$(var flags)" type="str"/>
  </node>

  <!-- 90 ms of silence in a takeover hold the robot, and the usual 20 Hz would come too near that. -->
  <node pkg="joy" exec="game_controller_node" namespace="$(var namespace)" if="$(var joy)">
    <param name="autorepeat_rate" value="50.0" type="float"/>
    <param name="deadzone" value="0.15" type="float"/>
  </node>
</launch>
