"""The networks. Shapes are static, and boxes are xyxy in fractions of the map they lie on."""
