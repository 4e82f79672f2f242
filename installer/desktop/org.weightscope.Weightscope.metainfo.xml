<?xml version="1.0" encoding="UTF-8"?>
<component type="desktop-application">
  <id>org.weightscope.Weightscope</id>
  <name>Weightscope</name>
  <summary>Inspect, prune and quantize model checkpoints</summary>
  <metadata_license>CC0-1.0</metadata_license>
  <description>
    <p>
      Weightscope opens a model checkpoint of any size at once, and shows its weights and true parameter counts.
      It never runs code from a checkpoint.
    </p>
    <ul>
      <li>Reads safetensors, PyTorch and GGUF files, and model folders</li>
      <li>Checks a model's health, and compares it with another</li>
      <li>Previews pruning, padding and quantization, and measures what they do to a language model's output</li>
      <li>Exports models for transformers, vLLM and llama.cpp</li>
      <li>Explains why a GPU is not used</li>
    </ul>
  </description>
  <launchable type="desktop-id">org.weightscope.Weightscope.desktop</launchable>
  <provides>
    <binary>weightscope</binary>
    <binary>weightscope-gui</binary>
    <mediatype>application/x-safetensors</mediatype>
    <mediatype>application/x-gguf</mediatype>
    <mediatype>application/x-pytorch</mediatype>
  </provides>
  <content_rating type="oars-1.1"/>
</component>
