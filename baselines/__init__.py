"""The methods that LDCA is compared with. The registry imports every file in this folder."""
