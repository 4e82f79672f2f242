<?xml version="1.0" encoding="UTF-8"?>
<mime-info xmlns="http://www.freedesktop.org/standards/shared-mime-info">
  <mime-type type="application/x-safetensors">
    <comment>safetensors model weights</comment>
    <icon name="org.weightscope.Weightscope"/>
    <glob pattern="*.safetensors"/>
  </mime-type>
  <mime-type type="application/x-gguf">
    <comment>GGUF model</comment>
    <icon name="org.weightscope.Weightscope"/>
    <glob pattern="*.gguf"/>
    <magic priority="50">
      <match type="string" offset="0" value="GGUF"/>
    </magic>
  </mime-type>
  <mime-type type="application/x-pytorch">
    <comment>PyTorch checkpoint</comment>
    <icon name="org.weightscope.Weightscope"/>
    <glob pattern="*.pt"/>
    <glob pattern="*.pth"/>
    <glob pattern="*.ckpt"/>
    <glob pattern="pytorch_model*.bin" weight="60"/>
    <glob pattern="adapter_model.bin" weight="60"/>
    <!-- A zip archive whose first entry is the pickle. -->
    <magic priority="70">
      <match type="string" offset="0" value="PK\003\004">
        <match type="string" offset="30:230" value="/data.pkl"/>
      </match>
    </magic>
  </mime-type>
</mime-info>
