APPS += viewers/renderer
